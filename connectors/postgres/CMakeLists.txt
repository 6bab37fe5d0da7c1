room(USES client-lib connectors/import cli
     LIBRARIES PkgConfig::libpq)
