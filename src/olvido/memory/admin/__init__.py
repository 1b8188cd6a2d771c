"""Work on a whole store: backup and restore, the doctor, migration, and rebuilds on a cluster."""
