room(PUBLIC costs.h outbox.h)
