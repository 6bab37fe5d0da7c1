room(PUBLIC cursor.h from_json.h place.h tree.h
     USES query/functions)
