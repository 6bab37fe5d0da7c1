room(PUBLIC relay.h replica.h
     USES store/log store/index store/admin access/listener)
