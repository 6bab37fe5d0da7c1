# What the connectors share: a progress bar.
room(PUBLIC progress.h)
