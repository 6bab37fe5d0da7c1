# Commits a checked file. One thread.
room(PUBLIC send.h
     USES client-lib client-lib/common connectors/import/check connectors/common)
