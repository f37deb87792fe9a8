"""Every output format. Each module turns audits into a string, and writes nothing.

    terminal.report(audit, explain=, color=)    one submission
    terminal.summary(results, color=)           a class
    html.fragment(audit)                        for a notebook's inline display
    html.page(results)                          self-contained; a class, or one submission
    junit.document(results)
    github.annotations(audit, root), github.summary(results)
    gradescope.document(audit)
    grades.table(results), grades.canvas(results)

JSON is `gradcheck.audit.store.dumps(results)`. Renderers show all that they are given, so pass
each audit through `gradcheck.audit.hints.reveal` first. Every result encodes as UTF-8.
"""
