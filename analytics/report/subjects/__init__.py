"""One module to a subject, each with `findings(survey)` and `sections(survey)`."""
