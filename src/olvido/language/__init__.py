"""Language: clauses, terms, names and identifiers by exact rules, and the readers that judge meaning."""
