room(PUBLIC policy_schema.h
     USES query/functions query/syntax query/ir query/schema)
