/* Random predicates and expressions. */
#include "tests/naive/random/maker.h"

/* One letter stands for a result or an operand: `n` a number, `t` a text, `b` a condition, `a` a
 * value of any kind, `*` one of the kind that is wanted, and `i` an instant. The others are in
 * `literals`. */
static const struct signature {
    char result;
    const char *name;
    const char *operands;
} signatures[] = {
    {'n', "+", "nn"},
    {'n', "-", "nn"},
    {'n', "*", "nn"},
    {'n', "/", "nn"},
    {'n', "floor", "n"},
    {'t', "casefold", "t"},
    {'t', "left", "tc"},
    {'*', "coalesce", "**"},
    /* From here on, FORM_FUNCTIONS. */
    {'*', "if", "b**"},
    {'*', "if", "b*"},
    {'*', "if", "b0*"},
    {'*', "least", "**"},
    {'*', "greatest", "*a*"},
    {'b', "and", "bb"},
    {'b', "or", "bb"},
    {'b', "or", "bba"},
    {'b', "not", "b"},
    {'b', "<", "nn"},
    {'b', ">=", "nn"},
    {'b', "!=", "aa"},
    {'b', "=", "tt"},
    {'b', "is-null", "a"},
    {'b', "search", "tt"},
    {'b', "regexp-like", "tr"},
    {'b', "regexp-like", "trf"},
    {'n', "abs", "n"},
    {'n', "ceil", "n"},
    {'n', "mod", "nn"},
    {'n', "round", "n"},
    {'n', "round", "nc"},
    {'n', "length", "t"},
    {'n', "to-number", "a"},
    {'n', "json-get", "jkn"},
    {'n', "date-part", "pi"},
    {'n', "date-part", "piz"},
    {'t', "to-text", "a"},
    {'t', "concat", "ta"},
    {'t', "lower", "t"},
    {'t', "upper", "t"},
    {'t', "unaccent", "t"},
    {'t', "substring", "tc"},
    {'t', "substring", "tcc"},
    {'t', "trim", "t"},
    {'t', "trim", "tt"},
    {'t', "replace", "ttw"},
    {'t', "regexp-extract", "tr"},
    {'t', "regexp-replace", "trw"},
    {'t', "regexp-replace", "trwg"},
    {'t', "json-get", "jt"},
    {'i', "date-trunc", "ui"},
    {'i', "date-trunc", "uiz"},
    {'i', "date-add", "icuz"},
    {'i', "instant", "dz"},
};

enum { PLAIN_SIGNATURES = 8 };

static const char *const literals[] = {
    ['0'] = "[null]",
    ['c'] = "[0, 1, 1, 2, 3, -1]",
    ['d'] = "['2026-03-29', '2026-03-29 02:30', '2026-10-25 02:30', '2028-02-29 23:59']",
    ['f'] = "['', 'i']",
    ['g'] = "['g', 'gi']",
    ['k'] = "['a', 'ab']",
    ['p'] = ("['year', 'quarter', 'month', 'day', 'hour', 'minute', 'second', 'week', 'isoyear',"
             " 'dow', 'isodow', 'doy', 'epoch', 'timezone']"),
    ['r'] = "['a', '^a', 'b$', 'a.b', 'é', '^.$', 'xx*', 'e.*']",
    ['u'] = "['minute', 'hour', 'day', 'week', 'month', 'quarter', 'year']",
    ['w'] = "['', 'a', 'É b']",
    ['z'] = "['UTC', 'Europe/Paris', 'Europe/Paris', 'Asia/Kolkata']",
};

#define DOCUMENT "{\"a\": [3, 1.0, null], \"A\": true, \"ab\": {\"1\": []}, \"\": \"é\"}"

json_t *maker_predicate(struct maker *maker, const struct scope *scope, bool may_join)
{
    static const char *const comparisons[] = {"=", "!=", "!=", "<", "<=", ">", ">="};
    static const char *const likenesses[] = {"like", "ilike", "not-like", "not-ilike"};
    const struct variable *x = maker_pick(maker, scope);
    if (maker_chance(maker, x->may_be_null ? 35 : 2))
        return json_pack("[ss]", maker_chance(maker, 50) ? "is-null" : "is-not-null", x->name);
    if (maker_chance(maker, x->domain == DOMAIN_TEXT ? 40 : 4)) {
        const char *likeness = MAKER_PICK(maker, likenesses);
        return json_pack("[sso]", likeness, x->name, maker_constant(maker, DOMAIN_PATTERN));
    }
    if (x->domain == DOMAIN_TEXT && maker_tries(maker, FORM_FUNCTIONS, 25))
        return json_pack("[sso]", "search", x->name, maker_constant(maker, DOMAIN_TEXT));
    if (maker_chance(maker, 20) && !(x->is_reserved && scope->depth))
        return json_pack("[sso]", "in", x->name, maker_list_term(maker, x->domain));
    const char *comparison = MAKER_PICK(maker, comparisons);
    json_t *y = may_join && maker_chance(maker, 30) ? maker_operand(maker, scope, x->domain) : NULL;
    y = y ? y : maker_constant(maker, x->domain);
    if (may_join && maker_chance(maker, 25))
        return json_pack("[sos]", comparison, y, x->name);
    return json_pack("[sso]", comparison, x->name, y);
}

struct site {
    struct maker *maker;
    const struct scope *scope;
    enum domain wanted;
    unsigned depth;
};

static json_t *operand(struct site site, char letter);

/* Within two hours of a change of Europe's clocks, or of the end of a month or a year. */
static json_t *instant(struct site site)
{
    static const json_int_t bases[] = {1774746000000, 1792890000000, 1769900400000, 1798758000000};
    json_int_t base = MAKER_PICK(site.maker, bases);
    return json_pack("[sI[si[s[soi]]]]", "+", base, "*", 1800000, "floor", "mod",
                     operand(site, 'n'), 5);
}

static json_t *leaf(struct site site, char letter)
{
    struct maker *maker = site.maker;
    if (letter == 'i')
        return instant(site);
    if (letter == 'b')
        return maker_predicate(maker, site.scope, true);
    if (letter == 'a' || maker_chance(maker, 15))
        return json_string(maker_pick(maker, site.scope)->name);
    enum domain number = maker_chance(maker, 70) ? DOMAIN_SMALL : DOMAIN_NUMBER;
    enum domain text = maker_chance(maker, 70) ? DOMAIN_TEXT : DOMAIN_ENTITY;
    enum domain domain = letter == 'n' ? number : letter == 't' ? text : site.wanted;
    json_t *variable = maker_chance(maker, 70) ? maker_operand(maker, site.scope, domain) : NULL;
    return variable ? variable : maker_constant(maker, domain);
}

static json_t *call(struct site site, char letter)
{
    size_t count =
        world_has(site.maker->world, FORM_FUNCTIONS) ? COUNT_OF(signatures) : PLAIN_SIGNATURES;
    const struct signature *signature;
    do
        signature = &signatures[maker_below(site.maker, count)];
    while (signature->result != letter && letter != 'a' &&
           (signature->result != '*' || !strchr("nt", letter)) &&
           (signature->result != 'i' || letter != 'n'));
    json_t *list = json_pack("[s]", signature->name);
    site.depth++;
    for (const char *at = signature->operands; *at; at++)
        json_push(list, operand(site, (char)(*at == '*' ? letter : *at)));
    return list;
}

static json_t *operand(struct site site, char letter)
{
    if (letter == 'j')
        return json_string(DOCUMENT);
    if ((size_t)letter >= COUNT_OF(literals) || !literals[(size_t)letter])
        return site.depth == DEPTH_MAX || maker_chance(site.maker, site.depth ? 75 : 5)
                   ? leaf(site, letter)
                   : call(site, letter);
    json_t *all = json_of_quoted(literals[(size_t)letter]);
    json_t *one = json_incref(json_array_get(all, maker_below(site.maker, json_array_size(all))));
    json_decref(all);
    return one;
}

json_t *maker_expression(struct maker *maker, const struct scope *scope, enum domain domain)
{
    static const char letters[DOMAIN_COUNT] = {[DOMAIN_ENTITY] = '*',
                                               [DOMAIN_SMALL] = 'n',
                                               [DOMAIN_NUMBER] = 'n',
                                               [DOMAIN_TEXT] = 't',
                                               [DOMAIN_MIXED] = 'a'};
    return scope->count ? operand((struct site){maker, scope, domain, 0}, letters[domain])
                        : maker_constant(maker, domain);
}

json_t *maker_condition(struct maker *maker, const struct scope *scope)
{
    struct site site = {maker, scope, DOMAIN_SMALL, 0};
    if (maker_tries(maker, FORM_FUNCTIONS, 35))
        return json_pack("[so]", "test", call(site, 'b'));
    if (!maker_tries(maker, FORM_FUNCTIONS, 15))
        return maker_predicate(maker, scope, true);
    json_t *computed = call(site, 'n');
    return json_pack("[soo]", "<=", computed, leaf(site, 'n'));
}
