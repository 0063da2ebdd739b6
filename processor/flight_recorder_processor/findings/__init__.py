"""Appends the records that tell people and answer them: findings, suspects and reviews."""
