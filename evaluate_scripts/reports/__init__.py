"""Human-readable reports: tables, rating sheets and plots."""
