# Checks a whole file, decides its columns, and keeps its rows until they are sent. One thread.
room(PUBLIC check.h
     USES connectors/import/read connectors/common)
