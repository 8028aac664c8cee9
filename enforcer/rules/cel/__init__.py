"""CEL rules: type-checked against a schema and compiled to Python functions."""

from enforcer.rules.cel.errors import EvaluationError, RuleError
from enforcer.rules.cel.rule import CompiledRule, Context, compile_rule

__all__ = ["CompiledRule", "Context", "EvaluationError", "RuleError", "compile_rule"]
