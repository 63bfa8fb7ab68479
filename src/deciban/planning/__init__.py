"""Before any counting: the options, the columns' roles and the default terms."""
