# Answers and metrics as JSON lines or as tables for a person.
room(PUBLIC overview.h show.h
     USES cli/command client-lib)
