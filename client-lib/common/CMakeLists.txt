room(PUBLIC errors.h lock.h message.h token.h value.h)
