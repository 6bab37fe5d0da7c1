# The options and output of `import` and `follow-postgres`. connectors/ does their work.
room(USES cli/command client-lib connectors/import connectors/postgres connectors/common)
