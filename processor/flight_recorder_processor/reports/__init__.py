"""Answers as documents for other tools: Markdown for pull requests and tickets, and SARIF."""
