"""What grading writes beside the gradebook: pages for the marker, and feedback for students."""

from course.grading.answers import answer
from course.grading.feedback import feedback, feedback_name
from course.grading.pages import write_pages

__all__ = ["answer", "feedback", "feedback_name", "write_pages"]
