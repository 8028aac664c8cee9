"""From changes in breaches to messages in teams' channels."""
