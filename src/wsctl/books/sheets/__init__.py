"""Reading the spreadsheets that users bring: orders, credits, and lists of addresses."""
