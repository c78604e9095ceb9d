"""Record other libraries' calls as they happen: model clients, frameworks, OTel and logging."""
