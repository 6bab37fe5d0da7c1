room(PUBLIC result.h
     USES query/functions query/ir query/plan)
