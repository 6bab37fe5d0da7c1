room(PUBLIC arithmetic.h budget.h exact_sum.h list.h text.h
     LIBRARIES PkgConfig::gmp)
