"""Every command, by name, in the order in which a newcomer needs them."""

from seqbeam.pipelines import compare, convert_schema, encode, infer_schema, parse, peek, verify

COMMANDS = {
    module.main.function.__name__: module.main
    for module in (peek, infer_schema, parse, compare, verify, encode, convert_schema)
}
