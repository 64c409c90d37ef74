// A schedule that has stopped writes no page, so the last page must notice by itself.
const banner = document.getElementById("overdue");
const days = Math.floor((Date.now() - new Date(`${banner.dataset.date}T00:00`)) / 86400000);
if (days >= 2) {
  banner.textContent = `Nothing has run since ${banner.dataset.date}, ${days} days ago. What follows is old: check the schedule.`;
  banner.hidden = false;
}
