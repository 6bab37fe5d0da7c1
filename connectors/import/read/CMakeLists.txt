# From the bytes of a file to lines, CSV rows, and the values that cells spell. One thread.
room(PUBLIC csv_layout.h csv_rows.h row.h spelling.h
     LIBRARIES csv)
