room(SHARED_BY_ALL
     LIBRARIES PkgConfig::jansson PkgConfig::libutf8proc)
