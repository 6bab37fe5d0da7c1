room(PUBLIC cursor.h from_json.h place.h to_json.h tree.h
     USES query/functions)
