room(PUBLIC instance.h probe.h
     USES store/read query/functions query/ir query/plan query/eval)
