"""Every output. Each module turns audits into a string, and writes nothing.

    terminal    one submission, or a class at a glance
    html        a class's report, a student's page, a notebook's inline display
    github      annotations and a step summary
    grades      CSV for a spreadsheet and for Canvas
    formats/    the files of `gradcheck audit`, one module each

Renderers show all that they are given, so `gradcheck.audit.hints.reveal` must come first. Every
result encodes as UTF-8.
"""
