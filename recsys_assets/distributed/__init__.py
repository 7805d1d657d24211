"""The heavy steps on Ray. Nothing else imports it, and nothing here does until a step needs it."""
