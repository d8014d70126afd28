"""The library beneath wherry's workflows, activities and services."""
