room(PUBLIC signature.h type.h
     USES query/functions)
