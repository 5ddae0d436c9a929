"""A job drafted from data. The coordinator reads the job, so it must point to no person."""

from rarefed_client.drafting.draft import Draft, Wishes, draft_job
from rarefed_client.drafting.images import draft_image_job

__all__ = ["Draft", "Wishes", "draft_image_job", "draft_job"]
