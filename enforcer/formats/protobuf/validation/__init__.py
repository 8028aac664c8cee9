"""The rules in a schema's options, protovalidate's and Confluent's, in a contract's terms."""
