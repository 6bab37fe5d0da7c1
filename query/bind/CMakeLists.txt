room(PUBLIC bind.h policy_schema.h
     USES query/functions query/functions/scalar query/syntax query/ir query/schema)
