room(PUBLIC result.h
     USES query/functions query/functions/scalar query/ir query/plan)
