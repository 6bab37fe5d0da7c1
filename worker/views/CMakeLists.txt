room(PUBLIC advance.h desk.h open.h resolve.h viewset.h
     USES store/read query/functions query/syntax query/ir query/schema query/bind query/plan
       query/eval)
