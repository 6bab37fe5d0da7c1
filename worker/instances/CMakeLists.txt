room(PUBLIC family_set.h instance.h
     USES query/functions query/ir query/eval)
