room(PUBLIC family_set.h instance.h
     USES store/read query/functions query/ir query/plan query/eval)
