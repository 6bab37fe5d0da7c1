room(PUBLIC describe.h exclusions.h fields.h lineage.h pgcatalog.h records.h source.h
     USES client-lib
     LIBRARIES PkgConfig::libpq)
