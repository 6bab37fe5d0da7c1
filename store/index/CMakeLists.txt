room(PUBLIC blocks.h checkpointer.h entry.h sort.h
     USES store/log)
