"""A record for people to read. Nothing here measures.

tables, verdict, caveats        what any report holds
break_even, delay_sweeps,       what each kind of experiment adds to that
history, two_runs
terminal, page, chart           the three ways to show it
drawing, dot_plot, line_plot    the parts of a chart
"""
