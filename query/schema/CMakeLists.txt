room(PUBLIC nearest.h policy.h schema.h typing.h
     USES query/functions query/ir)
