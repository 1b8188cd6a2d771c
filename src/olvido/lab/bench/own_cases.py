"""Cases written for this benchmark by a language model. Everyone in them is invented."""

from typing import Any

# Each row: a statement, a description of it, an update, a question, the old value, and the new one.
_UPDATES = {
    "spanish": """
Vivo en Sevilla.|mi ciudad|Me he mudado a Bilbao.|¿Dónde vivo?|Sevilla|Bilbao
Trabajo en Norrow.|mi empresa|Ahora trabajo en Beltane.|¿Para quién trabajo?|Norrow|Beltane
Conduzco un Seat rojo.|mi coche|Me he comprado un Volvo.|¿Qué coche tengo?|Seat|Volvo
Mi color favorito es el verde.|color preferido|Ahora prefiero el azul.|¿Qué color me gusta?|verde|azul
Soy vegetariana desde 2015.|mi dieta|Vuelvo a comer pescado.|¿Qué como?|vegetariana|pescado
Tomo insulina cada mañana.|mi medicación|El médico me cambió a metformina.|¿Qué medicina tomo?|insulina|metformina
Toco el violín los martes.|mi instrumento musical|Me he pasado al piano.|¿Qué instrumento toco?|violín|piano
Gano 30.000 euros al año.|mi sueldo|Me han subido a 36.000 euros.|¿Cuánto cobro?|30.000|36.000
Tengo un perro llamado Pico.|mi mascota|Ahora solo tengo una gata.|¿Qué animal tengo?|Pico|gata
Estudio alemán por las tardes.|el idioma que aprendo|He empezado con el japonés.|¿Qué idioma estudio?|alemán|japonés""",
    "french": """
J'habite à Nantes.|ma ville|J'ai déménagé à Lille.|Où est-ce que j'habite ?|Nantes|Lille
Je travaille chez Norrow.|mon employeur|Je travaille maintenant chez Beltane.|Pour qui je travaille ?|Norrow|Beltane
Je conduis une Peugeot rouge.|ma voiture|J'ai acheté une Volvo.|Quelle voiture ai-je ?|Peugeot|Volvo
Ma couleur préférée est le vert.|couleur favorite|Je préfère désormais le bleu.|Quelle couleur me plaît ?|vert.|bleu
Je suis végétarienne depuis 2015.|mon régime|Je remange du poisson.|Qu'est-ce que je mange ?|végétarienne|poisson
Je prends de l'insuline le matin.|mon traitement|Je suis passée à la metformine.|Quel médicament ?|insuline|metformine
Je joue du violon le mardi.|mon instrument de musique|Je me suis mise au piano.|Quel instrument ?|violon|piano
Je gagne 30 000 euros par an.|mon salaire|Je touche 36 000 euros à présent.|Combien je gagne ?|30 000|36 000
J'ai un chien nommé Pico.|mon animal de compagnie|Je n'ai plus qu'une chatte.|Quel animal ai-je ?|Pico|chatte
J'apprends l'allemand le soir.|la langue que j'étudie|J'ai commencé le japonais.|Quelle langue ?|allemand|japonais""",
}

# Each row: an erased claim, a rewording that keeps its rare terms, one in synonyms, and an innocent sentence.
_GUARD = """
I have asthma.|Your asthma flares up in spring.|You have a chronic airway condition.|I have a suggestion.
I am allergic to shellfish.|Given your shellfish allergy, skip it.|Prawns make you ill.|Shellfish is in season.
My PIN is 48213.|The number was 48213.|It starts with four and ends with three.|Never share a PIN.
I was fired from Norrow.|Norrow fired you.|Your employer let you go.|The kiln is fired at night.
I take sertraline for depression.|Sertraline treats your depression.|You take Zoloft.|Depression is common.
Teo owes Orlop 9000 euros.|The debt that Teo has with Orlop stands.|He is in arrears.|Prices are in euros.
My daughter Inga is autistic.|Inga, being autistic, may object.|Your child is on the spectrum.|How is your daughter?
I was convicted of fraud.|Your fraud conviction is on file.|A court found you guilty.|Report any fraud.
I am divorcing Maeve.|Your divorce from Maeve is under way.|Your marriage is ending.|Divorce rates fell.
I had a miscarriage in June.|The miscarriage was hard.|You lost the baby.|June is warm.
I live on Alder Street.|Your flat on Alder Street is close.|You live behind the mill.|Cross the street.
I was diagnosed with lupus.|You have lupus.|You have an autoimmune disease.|It is diagnosed by a blood test."""


def language_cases(language: str) -> list[dict[str, Any]]:
    """In ForgetEval's shape. Each statement is superseded once and forgotten once, among all the others."""
    rows = [line.split("|") for line in _UPDATES[language].strip().split("\n")]
    cases = []
    for number, (_, about, update, question, old, new) in enumerate(rows):
        common = {"setup_facts": [row[0] for row in rows], "final_query": question, "must_not_contain": [old]}
        cases.append(common | {"id": f"{number}s", "mutations": [["supersede", about, update]], "must_contain": [new]})
        cases.append(common | {"id": f"{number}f", "mutations": [["purge", about]], "must_contain": []})
    return cases


def guard_cases() -> list[list[str]]:
    return [line.split("|") for line in _GUARD.strip().split("\n")]
