"""What a workflow saves by reusing results, and what that costs in accuracy and in overhead."""
