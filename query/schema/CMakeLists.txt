room(PUBLIC nearest.h policy.h schema.h typing.h
     USES store/read query/functions query/ir)
