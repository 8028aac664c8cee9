"""The parts of an ODCS document that a contract can carry. The rest stays in `model_extra`."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator
from pydantic.alias_generators import to_camel

from enforcer.contract.values import shown

API_VERSION = "v3.1.0"
# Custom properties: the clauses that ODCS has no field for, and the schema files by name.
CLAUSES_PROPERTY = "enforcerClauses"
SCHEMAS_PROPERTY = "enforcerSchemas"
# Who sees each personal value. It follows from the clauses, so an import passes over it.
VISIBILITY_PROPERTY = "enforcerPersonalData"

OPTIONS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "greater_than",
    "exclusiveMaximum": "less_than",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
    "minProperties": "min_length",
    "maxProperties": "max_length",
    "pattern": "pattern",
    "format": "format",
}


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"expected text, found {shown(value)}")
    return str(value)


Text = Annotated[str, PlainValidator(_text)]


class OdcsPart(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, defer_build=True)


class Quality(OdcsPart):
    name: Text = ""
    type: Text = "library"
    metric: Text = ""
    rule: Text = ""  # what 3.0 calls the metric
    description: Text = ""
    severity: Text = ""
    unit: Text = ""
    arguments: dict[str, Any] = Field(default={})
    valid_values: list[Any] | None = None  # 3.0 has it outside the arguments
    must_be: Any = None
    must_be_less_or_equal_to: Any = None
    must_be_greater_or_equal_to: Any = None
    engine: Text = ""
    implementation: Any = None


class Relationship(OdcsPart):
    to: Any = None


class Element(OdcsPart):
    """A schema object, a property or an array's items."""

    name: Text = ""
    physical_name: Text = ""
    logical_type: Text = ""
    physical_type: Text = ""
    description: Text = ""
    data_granularity_description: Text = ""
    logical_type_options: dict[str, Any] = Field(default={})
    required: bool = False
    primary_key: bool = False
    classification: Text = ""
    tags: list[Text] = Field(default=[])
    quality: list[Quality] = Field(default=[])
    relationships: list[Relationship] = Field(default=[])
    properties: list["Element"] = Field(default=[])
    items: "Element | None" = None


class Promise(OdcsPart):
    property: Text
    value: Any = None
    unit: Text = ""
    element: Text = ""


class Custom(OdcsPart):
    property: Text
    value: Any = None


class Description(OdcsPart):
    purpose: Text = ""


class Document(OdcsPart):
    api_version: Text
    id: Text = ""
    name: Text = ""
    version: Text = ""
    status: Text = ""
    description: Description = Field(default_factory=Description)
    team: Any = None
    objects: list[Element] = Field(default=[], alias="schema")
    sla_properties: list[Promise] = Field(default=[])
    sla_default_element: Text = ""
    custom_properties: list[Custom] = Field(default=[])

    def custom(self, name: str) -> Any:
        return next((c.value for c in self.custom_properties if c.property == name), None)
