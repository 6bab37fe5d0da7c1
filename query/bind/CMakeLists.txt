room(PUBLIC bind.h policy_schema.h
     USES query/functions query/syntax query/ir query/schema)
