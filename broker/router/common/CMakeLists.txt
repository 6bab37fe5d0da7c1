room(PUBLIC counters.h handles.h ports.h turn.h
     USES access)
