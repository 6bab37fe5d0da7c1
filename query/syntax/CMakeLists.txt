room(PUBLIC cursor.h)
